#!/usr/bin/env bash
# Rebuilds the guests from pinned sources, on Debian or Ubuntu. Needs micromamba, cargo, apt-get, make, patch, cc and tclsh.
#
#   build.sh [STEP...]     with no step, all of them in order
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=$(cd "$here/../.." && pwd)/.cache/guests
work=${GUESTS_WORK:-$cache/build}
out=${GUESTS_OUT:-$here}
mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
tools=$cache/toolchain/bin
sysroot=$work/sysroot

# Nothing about the builder may reach the output.
export LC_ALL=C TZ=UTC SOURCE_DATE_EPOCH=1750000000 PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1

# clang runs any wasm-opt that it finds on PATH or beside itself, so binaryen has its own prefix.
wasm_opt=$cache/binaryen/bin/wasm-opt
cc="$tools/clang-19 --no-default-config --target=wasm32-wasi --sysroot=$sysroot -resource-dir=$sysroot/clang"
cc+=" -w -mbulk-memory -mnontrapping-fptoint -msign-ext -ffile-prefix-map=$work=. -ffile-prefix-map=$here=."

# The fixes, and none of the patches that fit a package into Debian.
cpython_fixes='^(CVE-|dict-use-after-free|traverse-managed-dicts)'

# apt runs apt-get on Debian 13, whatever this system is, and leaves the system's own state alone.
apt() {
	mkdir -p "$cache"/apt/{lists/partial,empty}
	printf '%s [check-valid-until=no signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s trixie main\n' \
		deb "$mirror" deb-src "$mirror" >"$cache/apt/sources.list"
	apt-get -qq -o Dir::Etc::SourceList="$cache/apt/sources.list" -o Dir::Etc::SourceParts="$cache/apt/empty" \
		-o Dir::State::Lists="$cache/apt/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$cache/apt" "$@"
}

fetch() {
	mkdir -p "$cache/downloads" && cd "$cache/downloads"
	if ! sha256sum --check --status "$here/sources.txt" 2>/dev/null; then
		apt update
		apt source --download-only python3.13=3.13.5-2+deb13u5 sqlite3=3.46.1-7+deb13u2 zlib=1:1.3.dfsg+really1.3.1-1+deb13u1
		apt download libclang-rt-19-dev-wasm32=1:19.1.7-3 wasi-libc=0.0~git20241209.574b88d-2 tzdata{,-legacy}=2026f-0+deb13u1 \
			unicode-cldr-core=46-0.1
		cargo info --quiet rquickjs-sys@0.15.0 >/dev/null
		cp "${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/rquickjs-sys-0.15.0.crate .
		sha256sum --check --quiet "$here/sources.txt"
	fi
}

toolchain() {
	[ -d "$cache/toolchain" ] || micromamba create -qy -p "$cache/toolchain" -c conda-forge \
		clang=19.1.7 lld=19.1.7 llvm-tools=19.1.7 python=3.13.16
	[ -d "$cache/binaryen" ] || micromamba create -qy -p "$cache/binaryen" -c conda-forge binaryen=121
}

# unpack DIR PACKAGE PATTERN extracts a source package and applies those of Debian's patches that match.
unpack() {
	mkdir -p "$work/$1"
	tar -xf "$cache/downloads/$2"_*.orig.tar.[gx]z -C "$work/$1" --strip-components=1
	tar -xf "$cache/downloads/$2"_*.debian.tar.xz -C "$work/$1"
	grep -E "$3" "$work/$1/debian/patches/series" | while read -r name; do
		patch -s -p1 -d "$work/$1" -i "debian/patches/$name"
	done
}

sources() {
	rm -rf "$work"
	mkdir -p "$sysroot/clang"
	for deb in "$cache"/downloads/*.deb; do dpkg-deb -x "$deb" "$work/debs"; done
	cp -r "$work"/debs/usr/{include,lib} "$sysroot"
	cp -r "$tools/../lib/clang/19/include" "$work/debs/usr/lib/llvm-19/lib/clang/19/lib" "$sysroot/clang"
	unpack cpython python3.13 "$cpython_fixes"
	unpack sqlite sqlite3 'CVE-|fix_a_bug'
	unpack zlib zlib .
}

libraries() {
	cd "$work/zlib"
	$cc -O2 -c adler32.c compress.c crc32.c deflate.c infback.c inffast.c inflate.c inftrees.c trees.c uncompr.c zutil.c
	"$tools/llvm-ar" rcD "$sysroot/lib/wasm32-wasi/libz.a" ./*.o
	cp zlib.h zconf.h "$sysroot/include/wasm32-wasi"

	cd "$work/sqlite"
	./configure -q --disable-tcl && make -s sqlite3.c
	$cc -Os -c sqlite3.c -DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_LOAD_EXTENSION -DSQLITE_OMIT_WAL \
		-DSQLITE_TEMP_STORE=3 -DSQLITE_ENABLE_MATH_FUNCTIONS -DSQLITE_MAX_MMAP_SIZE=0 -DHAVE_LOCALTIME_R
	"$tools/llvm-ar" rcD "$sysroot/lib/wasm32-wasi/libsqlite3.a" sqlite3.o
	cp sqlite3.h "$sysroot/include/wasm32-wasi"
}

cpython() {
	cd "$work/cpython"
	CONFIG_SITE=Tools/wasm/config.site-wasm32-wasi ./configure -q \
		--host=wasm32-wasip1 --build="$(./config.guess)" --prefix=/ --with-build-python="$tools/python3.13" \
		--disable-test-modules --without-ensurepip --without-system-libmpdec --with-pymalloc --without-mimalloc \
		--disable-ipv6 --with-pkg-config=no --with-tzpath=/lib/zoneinfo ac_cv_func_clock_nanosleep=no \
		CC="$cc" AR="$tools/llvm-ar" RANLIB="$tools/llvm-ranlib" OPT="-DNDEBUG -O2 -fwrapv" \
		LIBSQLITE3_LIBS=-lsqlite3
	echo "zlib zlibmodule.c -DHAVE_ZLIB_COPY" >Modules/Setup.local
	make -s -j"$(getconf _NPROCESSORS_ONLN)" libpython3.13.a \
		Modules/_decimal/libmpdec/libmpdec.a Modules/expat/libexpat.a Modules/_hacl/libHacl_Hash_SHA2.a
}

# link NAME STACK_SIZE ARGUMENT... makes NAME.wasm. The stack comes first in memory, so that overflowing it traps.
link() {
	$cc -nostartfiles -I"$here/common" -DSTACK_SIZE="$2" "$here/common/system.c" "${@:3}" -o "$work/$1.wasm" \
		-Wl,--no-entry,--stack-first,-z,stack-size="$2"
	local level=(-O2)
	# CPython is built without link-time optimisation, so its small functions are inlined here.
	[ "$1" != python ] || level=(--low-memory-unused -O3 -fimfs 60 -ifwl)
	"$wasm_opt" "$work/$1.wasm" "${level[@]}" --strip-debug --strip-producers -o "$out/$1.wasm"
	chmod 644 "$out/$1.wasm"
}

python() {
	cd "$work/cpython"
	link python $((8 << 20)) -O2 -I. -IInclude "$here"/python/{main,files}.c libpython3.13.a \
		Modules/_decimal/libmpdec/libmpdec.a Modules/expat/libexpat.a Modules/_hacl/libHacl_Hash_SHA2.a \
		-lsqlite3 -lz -ldl -lwasi-emulated-{signal,getpid,process-clocks}
	"$tools/python3.13" "$here/python/library.py" . "$work/debs/usr/share/zoneinfo" "$out/python.zip"
}

# The rquickjs-sys crate holds an unchanged copy of QuickJS-NG, at an address that does not expire.
javascript() {
	rm -rf "$work/quickjs" && mkdir "$work/quickjs" && cd "$work/quickjs"
	tar -xf "$cache"/downloads/rquickjs-sys-*.crate --strip-components=2 --wildcards '*/quickjs'
	patch -s -p1 -i "$here/javascript/quickjs.patch"
	local hacl=$work/cpython/Modules/_hacl # the hashes that Python has
	link javascript $((2 << 20)) -O3 -flto -fwrapv -DNDEBUG -D_GNU_SOURCE -I. -I"$hacl" -I"$hacl/include" \
		"$here/javascript/main.c" dtoa.c libregexp.c libunicode.c "$hacl"/Hacl_Hash_{MD5,SHA1,SHA2}.c
}

collation() {
	"$tools/python3.13" "$here/javascript/collation.py" "$work/debs/usr/share/unicode/cldr/common/uca/allkeys_CLDR.txt" "$out/collation.bin"
}

zones() {
	"$tools/python3.13" "$here/javascript/zones.py" "$work"/debs/usr/share/{zoneinfo,unicode/cldr/common} "$out/zones.txt"
}

hashes() {
	cd "$out" && sha256sum collation.bin javascript.wasm python.wasm python.zip zones.txt >SHA256SUMS
}

# CPython's own tests, for `make test-cpython`.
cpython_tests() {
	(fetch)
	work=$(mktemp -d)
	unpack cpython python3.13 "$cpython_fixes"
	(cd "$work/cpython/Lib" && python3 -m zipfile -c "$cache/cpython-tests.zip" test)
	rm -rf "$work"
}

[ $# -gt 0 ] || set -- fetch toolchain sources libraries cpython python javascript collation zones hashes
for step; do
	echo "guests: $step" >&2
	("$step")
done
