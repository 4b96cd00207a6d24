rule train:
    input:
        settings=PLANNED / "settings.json",
        maps=SCENARIO / "maps.json",
    output:
        touch(TRAINED),
    log:
        f"{TRAINED}.log",
    wildcard_constraints:
        trained=r"(new)?[0-9]+",
    priority: lambda wildcards: grid.scheduling.priority(run_of(wildcards))
    retries: 2
    threads: lambda wildcards: grid.scheduling.threads(run_of(wildcards))
    resources:
        mem_mb=lambda wildcards: grid.memory_mb(wildcards, training=True),
        runtime=lambda wildcards: grid.runtime(wildcards, training=True),
        engines=grid.engines,
        allotted_cores=lambda wildcards, threads: threads,
    params:
        crlmaze=grid.command,
        folder=str(RUN),
        logs=str(LOGS / "train/{scenario}/{strategy}"),
        after=lambda wildcards: finishing_time(wildcards.trained),
        device=SETTINGS.device,
        cards=lambda wildcards: grid.scheduling.cards(),
        checkpoint_seconds=SETTINGS.checkpoint_seconds,
    shell:
        "mkdir -p {params.logs:q};"
        " {params.crlmaze:q} job train {input.settings:q} {input.maps:q} {wildcards.seed}"
        " {params.folder:q} --after {params.after} --device {params.device} --cards {params.cards:q}"
        " --threads {threads} --checkpoint-seconds {params.checkpoint_seconds}"
        " 2>&1 | tee {params.logs:q}/seed{wildcards.seed}.log >{log:q}"


# A name that differs while the settings are equal needs no second training.
rule reuse:
    input:
        grid.twin_receipt,
        settings=PLANNED / "settings.json",
        maps=SCENARIO / "maps.json",
    output:
        touch(TRAINED),
    log:
        f"{TRAINED}.log",
    wildcard_constraints:
        trained=r"twin[0-9]+",
    localrule: True
    params:
        crlmaze=grid.command,
        folder=str(RUN),
        twin=grid.twin_folder,
    shell:
        "{params.crlmaze:q} job reuse {input.settings:q} {input.maps:q} {wildcards.seed}"
        " {params.folder:q} {params.twin:q} >{log:q} 2>&1"
