# snakemake --profile workflow/profiles/slurm-gpu
# Gives each training job a GPU. A run uses little of one, so if you can have a whole node, it is
# cheaper to submit `snakemake --cores N --resources gpu=1` as a single job.
executor: slurm
jobs: 200
latency-wait: 60

# With a GPU, the engines are what takes the time.
set-threads:
  train: 4
  evaluate: 1

set-resources:
  train:
    gpu: 1
    # slurm_partition: my-gpu-partition
