rule wads:
    """Build the chosen scenarios' WADs and cfg files."""
    input:
        grid.maps_files,
    output:
        touch(grid.wads_receipt),
        expand(
            RESULTS / "wads/{scenario}.{suffix}",
            scenario=SETTINGS.scenarios,
            suffix=["wad", "cfg"],
        ),
    log:
        LOGS / "wads.log",
    localrule: True
    params:
        crlmaze=grid.command,
        folder=RESULTS / "wads",
    shell:
        "{params.crlmaze:q} job wads {params.folder:q} {input:q} >{log:q} 2>&1"


rule render_views:
    input:
        SCENARIO / "maps.json",
    output:
        SCENARIO / "views.png",
    log:
        SCENARIO / "views.log",
    localrule: True
    params:
        crlmaze=grid.command,
    shell:
        "{params.crlmaze:q} job views {input:q} {output:q} >{log:q} 2>&1"


rule play_at_random:
    input:
        SCENARIO / "maps.json",
    output:
        SCENARIO / "random{episodes,[0-9]+}.json",
    log:
        SCENARIO / "random{episodes}.log",
    localrule: True
    params:
        crlmaze=grid.command,
    shell:
        "{params.crlmaze:q} job random-play {input:q} {wildcards.episodes} {output:q} >{log:q} 2>&1"
