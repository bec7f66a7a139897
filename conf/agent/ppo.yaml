# Proximal policy optimization (Schulman et al., 2017).
_target_: pipeline.agents.PPO
learning_rate: {decay: linear, start: 0.001, end: 0, over: 1, unit: fraction} # Adam's step size
discount: 0.99 # weight of the next step's value
gae_lambda: 0.95 # 0 gives one-step advantages, and 1 the whole return
hidden: [64, 64] # widths of the hidden layers, in the actor and in the critic
activation: tanh # the function between layers
num_steps: 512 # steps in a rollout, which is followed by an update
num_minibatches: 4 # parts into which an epoch splits the rollout
update_epochs: 4 # passes over each rollout
clip_coef: 0.2 # the probability ratio is clipped to 1 ± this
ent_coef: 0.01 # weight of the entropy bonus
vf_coef: 0.5 # weight of the critic's loss
norm_adv: true # standardizes the advantages of each minibatch
max_gradient_norm: 0.5 # clips each replicate's whole gradient; null does not clip
