#!/usr/bin/env bash
# Make a private authority, a certificate for each role, and Dask settings that demand them.
#
#   deploy/tls/make_certificates.sh ~/ustat-tls
#   export DASK_CONFIG=~/ustat-tls/dask.yaml
set -euo pipefail
umask 077
mkdir "${1:?give a folder that does not exist yet}"
cd "$1"

issue() {
  local name=$1 said
  shift
  said=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days "${DAYS:-90}" \
    -subj "/CN=ustat-$name" -keyout "$name.key" -out "$name.pem" "$@" 2>&1) || {
    echo "$said" >&2
    exit 1
  }
}

issue authority -addext keyUsage=critical,keyCertSign
here=${PWD//\'/\'\'}
cat >dask.yaml <<END
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: '$here/authority.pem'
END
for role in scheduler worker client; do
  issue "$role" -CA authority.pem -CAkey authority.key -addext basicConstraints=critical,CA:FALSE
  echo "      $role: {cert: '$here/$role.pem', key: '$here/$role.key'}" >>dask.yaml
done
# Without its key, the authority can never admit anyone else.
rm authority.key
echo "export DASK_CONFIG=$(printf %q "$PWD/dask.yaml")"
