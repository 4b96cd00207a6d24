# snakemake --profile workflow/profiles/slurm
# Each rule asks for its own memory and run time, and a job that is retried resumes.
executor: slurm
jobs: 200
latency-wait: 60

# A run makes the most of each core when it has just one.
set-threads:
  train: 1
  evaluate: 1

# If your cluster needs them:
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
