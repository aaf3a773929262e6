#!/bin/sh
# Writes the stack's passwords to .env, beside compose.yaml or at the path given. It never replaces that file:
# the database would keep the old ones.
set -euC
umask 077
{
    for name in ADMIN_PASSWORD POSTGRES_PASSWORD REDIS_PASSWORD S3_ACCESS_KEY S3_SECRET_KEY API_SECRET; do
        echo "$name=$(openssl rand -hex 20)"
    done
    echo "JWT_SECRET=$(openssl rand -hex 48)"
    echo "FERNET_KEY=$(openssl rand -base64 32 | tr '+/' '-_')"
} > "${1:-$(dirname "$0")/.env}"
