# The recipe of Gautheron, Redko and Lartizien (2018), with the protocol of their GRETSI 2017 paper.

# The block of 29 features for each image and the 8 of the DCE curve, from the images as they are.
features:
  normalise: false
  context: false
  register: false

# Exact OT picks 1,500 of 50,000 target voxels for 1,500 source voxels, 40% of them cancer.
matching:
  draws: 1
  target_voxels: 50000
  cancer_share: 0.4

# The most stable half. The paper tries every k, and `k: all` keeps every feature.
selection: most_stable
k: 0.5

# Z-scores for each scanner, then a linear SVM, voxel by voxel.
adaptation: scaling
robust_scaling: false
classifier: svm
training_voxels: 1500
spatial: false

comparisons: false
