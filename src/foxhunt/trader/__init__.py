"""The distributional DQN trader."""
