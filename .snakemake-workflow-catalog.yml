usage:
  mandatory-flags:
    desc: Install the crlmaze package in Snakemake's own environment first. Jobs run in that one.
    flags: --keep-going --rerun-triggers mtime --ignore-incomplete --nolock
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
    report: true
