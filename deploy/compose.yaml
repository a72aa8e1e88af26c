name: fgvc-dask

x-node: &node
  image: fgvc-dask
  pull_policy: never
  user: ${OWNER:-1000:1000}
  environment:
    DASK_SCHEDULER_ADDRESS: tls://scheduler:8786
  volumes:
    - ./certs:/certs:ro
    - ${DATA:?set DATA to the folder that holds your images}:/data

services:
  scheduler:
    <<: *node
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: dask scheduler --port 8786 --dashboard-address 127.0.0.1:8787
  worker:
    <<: *node
    # Untold, Dask would allow one thread only its share of the container's memory.
    command: dask worker --nworkers 1 --nthreads 1 --memory-limit 4GiB --dashboard-address 127.0.0.1:0
    mem_limit: 4g
    depends_on: [scheduler]
    restart: unless-stopped
  client:
    <<: *node
    entrypoint: fgvc-dask
    working_dir: /data
    profiles: [client]
