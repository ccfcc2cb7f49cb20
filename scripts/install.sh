#!/bin/sh
# Downloads the Caveman executable for this system, checks its SHA-256 sum, and installs it.
#   CAVEMAN_DOWNLOAD_URL  the folder of a release; a published copy of this script has its own filled in
#   CAVEMAN_INSTALL_DIR   where it goes (default: ~/.local/bin)
set -eu

release_url=""

fail() {
  echo "caveman install: $1" >&2
  exit 1
}

# All in one function, so that a download that was cut short runs nothing.
main() {
  url=${CAVEMAN_DOWNLOAD_URL:-$release_url}
  folder=${CAVEMAN_INSTALL_DIR:-$HOME/.local/bin}
  [ -n "$url" ] || fail "set CAVEMAN_DOWNLOAD_URL to the folder of a release."

  case "$(uname -s) $(uname -m)" in
    "Linux x86_64") file=caveman-linux-x64 ;;
    "Linux aarch64" | "Linux arm64") file=caveman-linux-arm64 ;;
    "Darwin x86_64") file=caveman-darwin-x64 ;;
    "Darwin arm64") file=caveman-darwin-arm64 ;;
    MINGW*x86_64 | MSYS*x86_64) file=caveman-windows-x64.exe ;;
    *) fail "there is no build for $(uname -s) on $(uname -m)." ;;
  esac
  case "$file" in
    *.exe) name=caveman.exe ;;
    *) name=caveman ;;
  esac

  command -v curl >/dev/null || fail "curl is needed to download Caveman. Install it, and run this again."
  # A ~ in quotes, or in a CI setting, arrives as it was typed.
  case "$folder" in \~/*) folder=$HOME/${folder#??} ;; esac
  mkdir -p "$folder" || fail "cannot make $folder. Set CAVEMAN_INSTALL_DIR to a folder of your own."
  folder=$(CDPATH='' cd "$folder" && pwd)
  [ ! -d "$folder/$name" ] || fail "$folder/$name is a folder. Move it, or set CAVEMAN_INSTALL_DIR to another place."
  # Beside the target, so that the last step is one rename and a running Caveman is not disturbed.
  work=$(mktemp -d "$folder/.caveman.XXXXXX") || fail "cannot write to $folder. Set CAVEMAN_INSTALL_DIR to a folder of your own."
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM
  curl -fsSL "${url%/}/SHA256SUMS" -o "$work/sums" || fail "cannot download SHA256SUMS. Check the address and the network."
  curl -fsSL "${url%/}/$file" -o "$work/$name" || fail "cannot download $file. Check the address and the network."

  expected=$(awk -v file="$file" '$2 == file { print $1 }' "$work/sums")
  [ -n "$expected" ] || fail "SHA256SUMS does not list $file, so nothing was installed. Check the address."
  if command -v sha256sum >/dev/null; then actual=$(sha256sum <"$work/$name"); else actual=$(shasum -a 256 <"$work/$name"); fi
  [ "$expected" = "${actual%% *}" ] || fail "$file does not match its checksum, so nothing was installed. Try again."

  chmod 755 "$work/$name"
  version=$("$work/$name" --version) || fail "$file does not run on this system, so nothing was installed."
  mv -f "$work/$name" "$folder/$name"
  echo "Installed Caveman $version as $folder/$name."
  found=$(command -v "$name" || true)
  # shellcheck disable=SC3013 # -ef is POSIX since 2024, and every sh had it long before.
  if ! [ "$found" -ef "$folder/$name" ]; then
    echo "Typing caveman finds ${found:-nothing}. Add this line to your shell's profile, and open a new terminal:"
    echo "  export PATH=\"$folder:\$PATH\""
  fi
  echo "Try: caveman demo"
}

main
