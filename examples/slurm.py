"""Analyse a cohort under SLURM: python examples/slurm.py MANIFEST OUTPUT. Needs dask-jobqueue."""

import sys

from dask_jobqueue import SLURMCluster

import chondra

if __name__ == "__main__":
    # One process of one thread a job, so that each worker takes one knee at a time.
    with SLURMCluster(cores=1, processes=1, memory="4GiB", walltime="08:00:00") as cluster:
        cluster.scale(jobs=50)
        chondra.analyze(sys.argv[1], sys.argv[2], scheduler=cluster.scheduler_address)
