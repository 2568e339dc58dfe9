# Libraries that every layer sees through base/. Each layer finds the ones that only it uses.
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
