# Builds the NSS module. It needs a C compiler and glibc's headers; for another architecture, set CC.
OUT ?= ../bin
CFLAGS ?= -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong -Wall -Wextra
MODULE = libnss_ibarp.so.2

$(OUT)/$(MODULE): $(wildcard *.c *.h) Makefile
	@mkdir -p $(OUT)
	$(CC) -std=c11 -D_GNU_SOURCE -fPIC -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) \
		-shared -Wl,-soname,$(MODULE),-z,relro,-z,now $(LDFLAGS) -o $@ $(filter %.c,$^) -lresolv
