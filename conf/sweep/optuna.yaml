# Searches the `search` space of the model's config, apart from the settings given on the command line.
trials: 30     # in all, counting those of other workers and of an earlier attempt
minutes: null  # start no trial after this long
worker: 0      # sweep over this, as in sweep.worker=0,1,2,3, to share a search between a launcher's jobs
