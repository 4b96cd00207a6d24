# Which tables and figures there are depends on the runs, so the page that holds them all stands
# for them.
rule aggregate:
    input:
        grid.aggregate_inputs,
        grid.matrices(),
        grid.views(grid.plan.runs_dir),
    output:
        report(
            RESULTS / "summary.html",
            caption="../report/summary.rst",
            category="Results",
        ),
    log:
        RESULTS / "logs/aggregate.log",
    localrule: True
    conda:
        planning_environment
    params:
        crlmaze=grid.command,
        config=lambda wildcards: grid.whole_config,
    shell:
        "{params.crlmaze:q} aggregate --planned {params.config:q} 2>&1 >/dev/null | tee {log:q}"


rule figures:
    """Write the tables and figures from whatever runs have finished. Never trains."""
    input:
        grid.views(grid.plan.runs_dir),
    log:
        RESULTS / "logs/figures.log",
    localrule: True
    conda:
        planning_environment
    params:
        crlmaze=grid.command,
        config=lambda wildcards: grid.whole_config,
        source="--no-published",
    shell:
        "{params.crlmaze:q} aggregate {params.source} --planned {params.config:q} 2>&1 >/dev/null | tee {log:q}"


use rule figures as published with:
    input:
        grid.views(PUBLISHED),
    log:
        RESULTS / "logs/published.log",
    params:
        crlmaze=grid.command,
        config=lambda wildcards: grid.whole_config,
        source="--published",
