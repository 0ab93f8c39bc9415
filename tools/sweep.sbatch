#!/usr/bin/env bash
# A sweep as a Slurm array. Submit it, then merge the shards when all have ended:
#   sbatch tools/sweep.sbatch configs/families.yaml
#   tools/starling report results/families
# Run tools/starling once beforehand, where there is a network, to build and to fetch the data.
#SBATCH --array=0-7
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
set -euo pipefail

# Two minutes before the time limit it saves checkpoints; submitted again, it goes on from them.
exec tools/starling run "$1" --resume --no-report --threads "$SLURM_CPUS_PER_TASK" \
  --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
