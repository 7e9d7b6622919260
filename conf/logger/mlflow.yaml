# Needs `pip install mlflow`. Set logger.tracking_uri to use a server, or one store for several runs.
_target_: penchant.training.loggers.MLFlowLogger
tracking_uri: sqlite:///${out}/mlflow.db
artifact_location: ${out}/mlflow
experiment_name: penchant
run_name: ${name} ${stage}
