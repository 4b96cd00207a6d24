rule unpublished:
    """Make the configured runs that results/published lacks."""
    input:
        grid.unpublished_matrices,


rule evaluate:
    input:
        grid.evaluate_inputs,
    output:
        record=RUN / "evaluation.json",
        matrix=RUN / "matrix.csv",
        episodes=RUN / "episodes.csv",
    log:
        RESULTS / "logs/evaluate/{scenario}/{strategy}/seed{seed}.log",
    priority: grid.priority
    retries: 2
    conda:
        planning_environment
    threads: grid.threads
    resources:
        mem_mb=lambda wildcards: grid.memory_mb(wildcards, training=False),
        gpu_mem_mb=lambda wildcards: grid.gpu_memory_mb(wildcards, training=False),
        runtime=lambda wildcards: grid.runtime(wildcards, training=False),
    params:
        crlmaze=grid.command,
        folder=subpath(output.record, parent=True),
        config=lambda wildcards, input: grid.job_config(wildcards),
    shell:
        "{params.crlmaze:q} evaluate {params.folder:q} --threads {threads}"
        " --planned {params.config:q} >{log:q} 2>&1"
