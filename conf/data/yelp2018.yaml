# Yelp's 2018 reviews, in the split of the authors of LightGCN (He et al. 2020). Yelp allows academic use.
defaults:
  - default
  - _self_

format: adjacency
downloads:
  path:  # pinned by its commit
    url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/yelp2018/train.txt
  test_path:
    url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/yelp2018/test.txt
    checksum: sha256:9cd9b37926cd1447a06625ffa7914527573fb097c10cb0bbdb1d1b8ded3742fe
