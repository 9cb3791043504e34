/*
 * The portable build has an OpenSSL of its own. The host's openssl.cnf is written for another
 * version, and may name providers that this one cannot load, which would fail SHA-256 and TLS.
 */
#include <openssl/crypto.h>

__attribute__((constructor)) static void ignore_host_configuration(void)
{
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}
