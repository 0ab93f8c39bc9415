#!/usr/bin/env bash
# One run, split over the tasks of a Slurm job:
#   sbatch tools/split.sbatch configs/fedavg.yaml
# Run tools/starling once beforehand, where there is a network, to build and to fetch the data.
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
set -euo pipefail

# Two minutes before the time limit it saves a checkpoint; submitted again, it goes on from that.
# Some versions of srun do not take the job's cores for each task unless they are told.
srun --mpi=pmix --cpus-per-task "$SLURM_CPUS_PER_TASK" \
  tools/starling run "$1" --split --resume "${@:2}"
