_target_: my_contextual.FadingBonus
alpha: 2
