_target_: penchant.models.SASRec
factors: 64
layers: 2
heads: 2
length: 50           # how many of a user's latest items it reads
temperature: 0.08    # τ
negatives: 1024      # items drawn for each batch; the catalogue's size or more gives the full softmax
dropout: 0.4
features: true       # learn from data.items
id_dropout: 0.2      # how often training drops an item's own vector, leaving only its features
optimizer: adam
learning_rate: 0.003
batch_size: null     # items; null is a 128th of them, from 256 to 8,192
averaging: true      # keep a running average of the weights
half_life: false     # it reads the order itself; null tries fading the history too, on validation
trend: null          # how much rising items gain, from 0 to 1; null picks on validation, and false is off

search:
  factors: [64, 128]
  layers: [1, 2, 3]
  temperature: {low: 0.04, high: 0.2}
  dropout: {low: 0, high: 0.6}
  learning_rate: {low: 0.0005, high: 0.01}
