# The recipe of Gautheron, Redko and Lartizien (2018). prostate_da/paper.yaml lists its settings.
# Any setting that you add here replaces the recipe's.
preset: paper
