# Which tables and figures there are depends on the runs, so the page that holds them all stands
# for them.
rule aggregate:
    input:
        grid.grid_receipts,
        views=grid.own_views,
        random_play=grid.random_play,
        config=lambda wildcards: grid.receipts.configuration(),
    output:
        touch(grid.tables_receipt),
        report(
            RESULTS / "summary.html",
            caption="../report/summary.rst",
            category="Results",
        ),
    log:
        LOGS / "aggregate.log",
    localrule: True
    params:
        crlmaze=grid.command,
    shell:
        "{params.crlmaze:q} job aggregate {input.config:q} {input.views:q} 2>&1 | tee {log:q}"


rule figures:
    """Write the tables and figures from whatever runs have finished. Never trains."""
    input:
        views=grid.own_views,
        random_play=grid.random_play,
        config=lambda wildcards: grid.receipts.configuration(),
    log:
        LOGS / "figures.log",
    localrule: True
    params:
        crlmaze=grid.command,
        source="own",
    shell:
        "{params.crlmaze:q} job aggregate {input.config:q} {input.views:q}"
        " --source {params.source} --only-chosen 2>&1 | tee {log:q}"


use rule figures as published with:
    input:
        views=grid.published_views,
        config=lambda wildcards: grid.receipts.configuration(),
    log:
        LOGS / "published.log",
    params:
        crlmaze=grid.command,
        source="published",
