/* What every HTTP request of opscope's begins with. */
#pragma once

#include <curl/curl.h>

/* As curl_easy_init(), and trusts the certificates that this host's distribution does. */
CURL *http_new_request(void);
