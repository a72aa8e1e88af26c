#!/bin/bash
#SBATCH --job-name=fgvc-dask
#SBATCH --ntasks=8
#SBATCH --mem-per-cpu=4G
#SBATCH --time=04:00:00
#
# Runs one fgvc-dask command with a worker for each task, over TLS with a key of its own:
#
#     sbatch --ntasks=64 deploy/slurm.sh train birds birds.zarr
set -euo pipefail

private="$SLURM_SUBMIT_DIR/.fgvc-dask-$SLURM_JOB_ID"  # on the disk that the nodes share
fgvc-dask certificates "$private" >/dev/null
trap 'kill $(jobs -p); rm -r "$private"' EXIT
export DASK_CONFIG="$private/dask.yaml"
export MALLOC_TRIM_THRESHOLD_=268435456 MALLOC_MMAP_THRESHOLD_=33554432  # keep freed memory
memory="$((${SLURM_MEM_PER_CPU:-4096} * ${SLURM_CPUS_PER_TASK:-1}))MiB"
where=(--scheduler-file "$private/scheduler.json")
log="slurm-$SLURM_JOB_ID.dask.log"

dask scheduler "${where[@]}" --port 0 --dashboard-address 127.0.0.1:0 &>>"$log" &
until [ -s "$private/scheduler.json" ]; do
    kill -0 $!
    sleep 1
done
srun --overlap dask worker "${where[@]}" --nthreads 1 --memory-limit "$memory" \
    --dashboard-address 127.0.0.1:0 &>>"$log" &
fgvc-dask "$@" "${where[@]}" --wait 300
