"""The miner, AdaBoost, the forest and gradient boosting: arrays in, plain models out."""
