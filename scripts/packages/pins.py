"""The sources of the libraries in a package.

Most are the versions of Debian 12, which the tests run with. That matters for PCRE2 and utf8proc,
whose Unicode tables decide tokens. Those that face the network are recent.
"""

from .sources import Debian, Source

GITHUB = "https://github.com"
SOURCEFORGE = "https://downloads.sourceforge.net"

BOOST = Source(
    "boost",
    "https://archives.boost.io/release/1.81.0/source/boost_1_81_0.tar.bz2",
    "71feeed900fbccca04a3b4f2f84a7c217186f28a940ed8b7ed4725986baf99fa",
    Debian("boost1.81", sha256="449afecf5ef98edc0a46826cde6af98d1fb95c2e92962fa8c9e3eb1e8a2928ec"),
    licence="LICENSE_1_0.txt",
    only=("boost/*", "libs/*/include/boost/*"),
)
CLI11 = Source(
    "cli11",
    f"{GITHUB}/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz",
    "26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb",
    Debian("cli11", sha256="8143d20b688e98ccce8e24562d3b68e5f47c12e896c42c7ca8553dbde5bed55d"),
    licence="LICENSE",
)
# The makers' newest release, or Debian's older one with the security fixes since.
CURL = Source(
    "curl",
    "https://curl.se/download/curl-8.23.0.tar.gz",
    "e3de77cfa6367083c776a26647fc9f633b538c06c3baa73d931a252ac8f72b49",
    Debian(
        "curl",
        "trixie",
        "6766ada7101d292b42b8b15681120acd68effa4a9660935853cf6d61f0d984d4",
        is_patched=True,
    ),
    licence="COPYING",
)
FMT = Source(
    "fmt",
    f"{GITHUB}/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz",
    "5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2",
    Debian("fmtlib", sha256="84ce1c2d0be3a9863935137969dcec6970125caac032f82474640bfc81463583"),
    licence="LICENSE.rst",
)
GIFLIB = Source(
    "giflib",
    f"{SOURCEFORGE}/giflib/giflib-5.2.2.tar.gz",
    "be7ffbd057cadebe2aa144542fd90c6838c6a083b5e8a9048b8ee3b66b29d5fb",
    Debian("giflib", "trixie", is_patched=True),
    licence="COPYING",
)
GOOGLETEST = Source(
    "googletest",
    f"{GITHUB}/google/googletest/archive/refs/tags/release-1.12.1.tar.gz",
    "81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2",
    Debian("googletest"),
    licence="LICENSE",
)
ICU = Source(
    "icu",
    f"{GITHUB}/unicode-org/icu/releases/download/release-72-1/icu4c-72_1-src.tgz",
    "a2d2d38217092a7ed56635e34467f92f976b370e20182ad325edea6681a71d68",
    Debian("icu"),
    licence="LICENSE",
    only=("source/common/unicode/*",),
)
LIBEDIT = Source(
    "libedit",
    "https://thrysoee.dk/editline/libedit-20221030-3.1.tar.gz",
    "f0925a5adf4b1bf116ee19766b7daa766917aec198747943b1c4edf67a4be2bb",
    Debian("libedit"),
    licence="COPYING",
)
LIBJPEG_TURBO = Source(
    "libjpeg-turbo",
    f"{GITHUB}/libjpeg-turbo/libjpeg-turbo/archive/refs/tags/2.1.5.tar.gz",
    "254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c",
    Debian("libjpeg-turbo", "trixie", is_patched=True),
    licence="LICENSE.md",
)
# A recent release, or Debian's older one with the security fixes since.
LIBPNG = Source(
    "libpng",
    f"{SOURCEFORGE}/libpng/libpng-1.6.58.tar.xz",
    "28eb403f51f0f7405249132cecfe82ea5c0ef97f1b32c5a65828814ae0d34775",
    Debian(
        "libpng1.6",
        "trixie",
        "b17e99026055727e8cba99160c3a9a7f9af788e9f786daeadded5a42243f1dd0",
        is_patched=True,
    ),
    licence="LICENSE",
)
LIBWEBP = Source(
    "libwebp",
    "https://storage.googleapis.com/downloads.webmproject.org/releases/webp/libwebp-1.5.0.tar.gz",
    "7d6fab70cf844bf6769077bd5d7a74893f8ffd4dfb42861745750c63c2a5c92c",
    Debian("libwebp", "trixie"),
    licence="COPYING",
)
MBEDTLS = Source(
    "mbedtls",
    f"{GITHUB}/Mbed-TLS/mbedtls/releases/download/mbedtls-3.6.6/mbedtls-3.6.6.tar.bz2",
    "8fb65fae8dcae5840f793c0a334860a411f884cc537ea290ce1c52bb64ca007a",
    Debian("mbedtls", "trixie"),
    licence="LICENSE",
)
NLOHMANN_JSON = Source(
    "nlohmann-json",
    f"{GITHUB}/nlohmann/json/archive/refs/tags/v3.11.2.tar.gz",
    "d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273",
    Debian("nlohmann-json3"),
    licence="LICENSE.MIT",
    only=("CMakeLists.txt", "cmake/*", "include/*", "*.natvis"),
)
PCRE2 = Source(
    "pcre2",
    f"{GITHUB}/PCRE2Project/pcre2/releases/download/pcre2-10.42/pcre2-10.42.tar.gz",
    "c33b418e3b936ee3153de2c61cc638e7e4fe3156022a5c77d0711bcbb9d64f1f",
    Debian("pcre2"),
    licence="LICENCE",
)
RAPIDJSON = Source(
    "rapidjson",
    f"{GITHUB}/Tencent/rapidjson/archive/refs/tags/v1.1.0.tar.gz",
    "bf7ced29704a1e696fbccf2a2b4ea068e7774fa37f6d7dd4039d0787f8bed98e",
    Debian("rapidjson", sha256="92aa6402743012e5f2c3db17def1ff5273df4f3ca7a8f8ed9f1041d392c14ce7"),
    licence="license.txt",
    only=("include/*",),
)
SIMDJSON = Source(
    "simdjson",
    f"{GITHUB}/simdjson/simdjson/archive/refs/tags/v3.0.1.tar.gz",
    "156b1bc5eb0561b2bd166b46d191fd3d95a3e709cc63761477d3b7aec2b6e9ed",
    Debian("simdjson"),
    licence="LICENSE",
)
SPDLOG = Source(
    "spdlog",
    f"{GITHUB}/gabime/spdlog/archive/refs/tags/v1.10.0.tar.gz",
    "697f91700237dbae2326b90469be32b876b2b44888302afbc7aceb68bcfe8224",
    Debian("spdlog", sha256="620ca6842b5c21014470bd42eb4716024674214fb973b5ffa3aaea33310ad327"),
    licence="LICENSE",
)
UTF8PROC = Source(
    "utf8proc",
    f"{GITHUB}/JuliaStrings/utf8proc/archive/refs/tags/v2.8.0.tar.gz",
    "a0a60a79fe6f6d54e7d411facbfcc867a6e198608f2cd992490e46f04b1bcecc",
    Debian("utf8proc"),
    licence="LICENSE.md",
)
# Debian keeps the headers in a folder of the loader's archive.
VULKAN_HEADERS = Source(
    "vulkan-headers",
    f"{GITHUB}/KhronosGroup/Vulkan-Headers/archive/refs/tags/vulkan-sdk-1.4.309.0.tar.gz",
    "2bc1b4127950badc80212abf1edfa5c3b5032f3425edf37255863ba7592c1969",
    Debian(
        "vulkan-loader",
        "trixie",
        "6e37284e5c8ef5f06cef273cc207f0b31cb3b63c1ea2875639e843b01da4e6d7",
    ),
    licence="*LICENSES/Apache-2.0.txt",
    only=("*include/*.h",),
)
XXHASH = Source(
    "xxhash",
    f"{GITHUB}/Cyan4973/xxHash/archive/refs/tags/v0.8.1.tar.gz",
    "3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c",
    Debian("xxhash"),
    licence="LICENSE",
    only=("xxhash.h",),
)
ZLIB = Source(
    "zlib",
    f"{GITHUB}/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz",
    "9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23",
    Debian(
        "zlib",
        "trixie",
        "60dd315c07f616887caa029408308a018ace66e3d142726a97db164b3b8f69fb",
        is_patched=True,
    ),
    licence="LICENSE",
)
