# SNAP's Gowalla check-ins, in the split that the authors of NGCF made (Wang et al. 2019) and LightGCN reused.
defaults:
  - default
  - _self_

format: adjacency
downloads:
  path:  # pinned by its commit
    url: https://raw.githubusercontent.com/xiangwang1223/neural_graph_collaborative_filtering/a718a4f2df7c3942ca0df6759926975762c61eed/Data/gowalla/train.txt
  test_path:
    url: https://raw.githubusercontent.com/xiangwang1223/neural_graph_collaborative_filtering/a718a4f2df7c3942ca0df6759926975762c61eed/Data/gowalla/test.txt
    checksum: sha256:099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3
