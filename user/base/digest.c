#include "base/digest.h"

#include <fcntl.h>
#include <fts.h>
#include <openssl/evp.h>
#include <sys/stat.h>

#include "base/place.h"

static struct digest finish(EVP_MD_CTX *context, bool is_whole)
{
	unsigned char sum[EVP_MAX_MD_SIZE];
	struct digest digest = {};
	unsigned int size_bytes;

	EVP_DigestFinal_ex(context, sum, &size_bytes);
	EVP_MD_CTX_free(context);
	for (size_t i = 0; is_whole && i < size_bytes; i++)
		snprintf(digest.hex + 2 * i, 3, "%02x", sum[i]);
	return digest;
}

static EVP_MD_CTX *begin(void)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();

	EVP_DigestInit_ex(context, EVP_sha256(), NULL);
	return context;
}

struct digest digest_of_bytes(const void *bytes, size_t size_bytes)
{
	EVP_MD_CTX *context = begin();

	EVP_DigestUpdate(context, bytes, size_bytes);
	return finish(context, true);
}

static FILE *open_regular(const char *path)
{
	struct stat status;
	int fd;

	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return NULL;
	fd = place_open_input(path, O_NONBLOCK);
	return fd < 0 ? NULL : fdopen(fd, "r");
}

struct digest digest_of_file(const char *path)
{
	scoped(file) FILE *file = open_regular(path);
	EVP_MD_CTX *context = begin();
	char block[1 << 16];

	for (size_t size_bytes; file && (size_bytes = fread(block, 1, sizeof(block), file));)
		EVP_DigestUpdate(context, block, size_bytes);
	return finish(context, file && !ferror(file));
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

struct digest digest_of_tree(const char *path)
{
	struct digest single = digest_of_file(path);
	EVP_MD_CTX *context;
	bool is_whole;
	FTS *tree;

	if (*single.hex || eaccess(path, R_OK) != 0)
		return single;
	tree = fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL, compare_names);
	context = begin();
	is_whole = tree;
	for (FTSENT *entry; tree && (entry = fts_read(tree));) {
		if (entry->fts_info != FTS_F)
			continue;
		single = digest_of_file(entry->fts_path);
		is_whole &= *single.hex != 0;
		EVP_DigestUpdate(context, entry->fts_path + strlen(path),
				 entry->fts_pathlen - strlen(path) + 1);
		EVP_DigestUpdate(context, single.hex, sizeof(single.hex));
	}
	if (tree)
		fts_close(tree);
	return finish(context, is_whole);
}
