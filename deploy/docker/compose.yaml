x-ustat: &ustat
  image: ustat-dask
  init: true
  networks: [cluster]
  volumes:
    - type: bind
      source: ${DATA:?set DATA to the folder that holds rows.zarr}
      target: /data
      read_only: true

services:
  scheduler:
    <<: *ustat
    command: [dask, scheduler, --host, scheduler, --dashboard-address, "127.0.0.1:8787"]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('scheduler', 8786))"]
      interval: 5s
      retries: 12

  worker:
    <<: *ustat
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 2GB]
    depends_on: [scheduler]
    deploy:
      replicas: 2

  job:
    <<: *ustat
    command: [ustat, run, distance, /data/rows.zarr, --value, X, --dim, row, --seed, "0",
              --scheduler, "tcp://scheduler:8786"]
    depends_on:
      scheduler: {condition: service_healthy}
      worker: {condition: service_started}

networks:
  # No port is published and no route leads out: whoever reaches a scheduler can run code on it.
  cluster:
    internal: true
