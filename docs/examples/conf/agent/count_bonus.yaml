_target_: count_bonus.CountBonus
step_size: 0.1
discount: 0.99
scale: 0.01
