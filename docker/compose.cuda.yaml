# Gives the worker of the `gpu` queue an NVIDIA GPU: docker compose -f compose.yaml -f compose.cuda.yaml up
services:
  gpu-worker:
    image: eo-stats:0.4.0-cuda
    build: { context: .., dockerfile: docker/Dockerfile, target: cuda }
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
