# shellcheck shell=bash
# Downloads from Debian, through the mirror that apt uses, without installing anything or changing
# apt's own state. Sourced.

# debian_mirror RELEASE: prints the address that apt has for it, or nothing.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $1" 'Component: main' |
		sed -n 1p
}

# debian_open <SOURCES_LIST: makes the current directory the state of the array `apt`, which then
# stands for apt-get.
debian_open() {
	mkdir -p lists/partial
	cat >sources.list
	apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD"
		-o APT::Sandbox::User=root -o Acquire::Languages=none)
	"${apt[@]}" update
}

# debian_source PACKAGE DIRECTORY: unpacks its source there, with Debian's patches. apt has checked
# the files against the signed index.
debian_source() {
	"${apt[@]}" source --download-only --only-source "$1" >/dev/null
	dpkg-source -q --no-check --no-copy -x "$1"_*.dsc "$2" >/dev/null
}
