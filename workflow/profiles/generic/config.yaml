# For any scheduler with a submit command that prints a job id. Give yours, for example:
#   snakemake --profile workflow/profiles/generic --cluster-generic-submit-cmd \
#     'qsub -l ncpus={threads},mem={resources.mem_mb}mb,walltime={resources.runtime}:00'
# Add --cluster-generic-status-cmd, or a job that the scheduler kills goes unnoticed.
executor: cluster-generic
jobs: 200
latency-wait: 60

set-threads:
  train: 1
  evaluate: 1
