#include "base/http.h"

#include "base/util.h"

static const char *const certificate_bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt", /* Debian and Ubuntu */
	"/etc/pki/tls/certs/ca-bundle.crt",   /* RHEL and Amazon Linux */
	"/etc/ssl/ca-bundle.pem",	      /* SUSE */
};

CURL *http_new_request(void)
{
	CURL *request = curl_easy_init();

	for (size_t i = 0; i < ARRAY_SIZE(certificate_bundles); i++) {
		if (access(certificate_bundles[i], R_OK) == 0) {
			curl_easy_setopt(request, CURLOPT_CAINFO, certificate_bundles[i]);
			break;
		}
	}
	return request;
}
