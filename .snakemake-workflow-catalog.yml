usage:
  mandatory-flags:
    desc: The workflow imports the crlmaze package, so install that first, in Snakemake's environment.
    flags: ""
  software-stack-deployment:
    conda: false
    singularity: false
    singularity+conda: false
  report: true
