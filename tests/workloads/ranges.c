/*
 * Ten NVTX ranges called "outer", each around two called "inner", and beside them one range and one
 * mark of each other kind. It uses NVTX 3 if it is built with -DNVTX_3, and else libnvToolsExt.
 */
#include "workload.h"

#ifdef NVTX_3
#include <nvtx3/nvToolsExt.h>
#else
#include <nvToolsExt.h>
#endif

/* Every field has a value, so that none can be taken for another. */
static nvtxEventAttributes_t named(const char *text)
{
	return (nvtxEventAttributes_t){ .version = NVTX_VERSION,
					.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
					.category = 7,
					.colorType = NVTX_COLOR_ARGB,
					.color = 0xff00ff00,
					.payloadType = NVTX_PAYLOAD_TYPE_DOUBLE,
					.payload.dValue = 0.1,
					.messageType = NVTX_MESSAGE_TYPE_ASCII,
					.message.ascii = text };
}

int main(void)
{
	nvtxDomainHandle_t domain = nvtxDomainCreateA("ours");
	nvtxEventAttributes_t plain = named("with attributes"), in_domain = named("in a domain"),
			      mark = named("a mark"), registered = named(NULL);

	registered.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
	registered.message.registered = nvtxDomainRegisterStringA(domain, "registered");
	for (int i = 0; i < 10; i++) {
		nvtxRangePushA("outer");
		for (int j = 0; j < 2; j++) {
			nvtxRangePushA("inner");
			usleep(500);
			nvtxRangePop();
		}
		nvtxRangePop();
		nvtxRangePushEx(&plain);
		nvtxRangePop();
		nvtxDomainRangePushEx(domain, &in_domain);
		nvtxDomainRangePop(domain);
		nvtxDomainRangePushEx(domain, &registered);
		nvtxDomainRangePop(domain);
		nvtxMarkEx(&mark);
		nvtxDomainMarkEx(domain, &mark);
	}
	return 0;
}
