# Dask's settings inside the image. /certs holds what `fgvc-dask certificates` made.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: /certs/cert.pem
      scheduler: &identity {cert: /certs/cert.pem, key: /certs/key.pem}
      worker: *identity
      client: *identity
  nanny:
    pre-spawn-environ:  # keep freed memory for the next image
      MALLOC_TRIM_THRESHOLD_: 268435456
      MALLOC_MMAP_THRESHOLD_: 33554432
