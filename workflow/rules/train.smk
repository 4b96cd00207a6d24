# The weights and the checkpoint are not declared: deleting the one must not force training, and
# Snakemake would delete the other before each attempt.
# The settings are written to depend on `input`, which keeps Snakemake from comparing them itself.
rule train:
    input:
        grid.train_inputs,
    output:
        record=RUN / "run.json",
        updates=RUN / "log.csv",
    log:
        RESULTS / "logs/train/{scenario}/{strategy}/seed{seed}.log",
    priority: grid.priority
    retries: 2
    conda:
        planning_environment
    threads: grid.threads
    resources:
        mem_mb=lambda wildcards: grid.memory_mb(wildcards, training=True),
        gpu_mem_mb=lambda wildcards: grid.gpu_memory_mb(wildcards, training=True),
        runtime=lambda wildcards: grid.runtime(wildcards, training=True),
    params:
        crlmaze=grid.command,
        folder=subpath(output.record, parent=True),
        config=lambda wildcards, input: grid.job_config(wildcards),
    shell:
        "{params.crlmaze:q} train --scenario {wildcards.scenario} --strategy {wildcards.strategy}"
        " --seed {wildcards.seed} --out {params.folder:q} --threads {threads}"
        " --planned {params.config:q} >{log:q} 2>&1"
