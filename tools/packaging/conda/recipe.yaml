# rattler-build build --recipe tools/packaging/conda/recipe.yaml --channel conda-forge
package:
  name: starling
  version: 0.2.0

source:
  path: ../..

build:
  script:
    - cmake -S . -B conda-build -G Ninja ${CMAKE_ARGS} -DCMAKE_INSTALL_PREFIX=$PREFIX -DCMAKE_PREFIX_PATH=$PREFIX -DSTARLING_TESTS=OFF
    - cmake --build conda-build --parallel $CPU_COUNT
    - cmake --install conda-build

requirements:
  build:
    - gxx_linux-64 15.*
    - sysroot_linux-64 2.28.*
    - cmake >=3.26
    - ninja
  host:
    - libtorch 2.14.* cpu_mkl*
    - yaml-cpp 0.8.*
    - spdlog
    - libboost-headers
    - cli11
    - nlohmann_json
    - eigen
    - indicators
    - zlib
    - libcurl
    - openssl
    - libmatio
    - libarchive
    - libhwloc
    - libhwy
    - libpng
    - libjpeg-turbo
    - libparquet
    - icu
    - expat
    - mimalloc
    - openmpi 5.*

tests:
  - script:
      - starling run $PREFIX/share/starling/docs/example/cautious.yaml --set strategy=gossip

about:
  summary: A discrete-event simulator of federated, gossip and opportunistic learning
  license: Apache-2.0
  license_file: LICENSE
