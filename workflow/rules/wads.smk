rule wads:
    """Build the chosen scenarios' WADs and cfg files."""
    input:
        grid.wad_files(),


rule build_wad:
    input:
        grid.wad_inputs,
    output:
        wad=RESULTS / "wads/{scenario}.wad",
        cfg=RESULTS / "wads/{scenario}.cfg",
    log:
        RESULTS / "logs/build_wad/{scenario}.log",
    localrule: True
    conda:
        planning_environment
    params:
        crlmaze=grid.command,
        config=lambda wildcards: grid.whole_config,
    shell:
        "{params.crlmaze:q} build {wildcards.scenario} --planned {params.config:q} >{log:q} 2>&1"


rule render_views:
    input:
        RESULTS / "wads/{scenario}.wad",
    output:
        RESULTS / "views/{scenario}.png",
    log:
        RESULTS / "logs/render_views/{scenario}.log",
    localrule: True
    conda:
        planning_environment
    params:
        crlmaze=grid.command,
        config=lambda wildcards: grid.whole_config,
    shell:
        "{params.crlmaze:q} views {wildcards.scenario} {output:q} --planned {params.config:q} >{log:q} 2>&1"
