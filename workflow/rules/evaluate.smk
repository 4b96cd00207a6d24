rule unpublished:
    """Make the configured runs that results/published lacks."""
    input:
        grid.unpublished_receipts,


rule evaluate:
    input:
        TRAINED,
        settings=PLANNED / "settings.json",
        maps=SCENARIO / "maps.json",
    output:
        touch(TESTED),
    log:
        f"{TESTED}.log",
    priority: lambda wildcards: grid.scheduling.priority(run_of(wildcards))
    retries: 2
    threads: lambda wildcards: grid.scheduling.threads(run_of(wildcards))
    resources:
        mem_mb=lambda wildcards: grid.memory_mb(wildcards, training=False),
        runtime=lambda wildcards: grid.runtime(wildcards, training=False),
        engines=grid.engines,
        allotted_cores=lambda wildcards, threads: threads,
    params:
        crlmaze=grid.command,
        folder=str(RUN),
        logs=str(LOGS / "evaluate/{scenario}/{strategy}"),
        after=lambda wildcards: finishing_time(wildcards.tested),
        device=SETTINGS.device,
        cards=lambda wildcards: grid.scheduling.cards(),
    shell:
        "mkdir -p {params.logs:q};"
        " {params.crlmaze:q} job evaluate {input.settings:q} {input.maps:q} {wildcards.seed}"
        " {params.folder:q} --after {params.after} --device {params.device} --cards {params.cards:q}"
        " --threads {threads}"
        " 2>&1 | tee {params.logs:q}/seed{wildcards.seed}.log >{log:q}"


# When a setting is changed back, the finished version returns to the run's folder.
rule restore:
    input:
        TESTED,
        settings=PLANNED / "settings.json",
        maps=SCENARIO / "maps.json",
    output:
        touch(RESTORED),
    log:
        f"{RESTORED}.log",
    localrule: True
    params:
        crlmaze=grid.command,
        folder=str(RUN),
    shell:
        "{params.crlmaze:q} job evaluate {input.settings:q} {input.maps:q} {wildcards.seed}"
        " {params.folder:q} >{log:q} 2>&1"


# Lets a run's file be a target, or an input of another workflow. The jobs above write it, and
# `update` keeps Snakemake from deleting it.
rule run_file:
    input:
        grid.run_file_inputs,
    output:
        update(RUN / "{file,matrix.csv|episodes.csv|log.csv|run.json|evaluation.json}"),
    log:
        grid.receipts.folder / "{scenario}/{strategy}-{seed}-{file}.log",
    localrule: True
    shell:
        "test -s {output:q} 2>{log:q}"
