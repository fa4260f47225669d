# Needs a C compiler and rdma-core's headers: libibverbs-dev and librdmacm-dev on Debian.
OUT ?= ../bin
CFLAGS ?= -O2 -Wall -Wextra
LDLIBS = -lrdmacm -libverbs -lresolv -pthread
PROGRAMS = $(addprefix $(OUT)/,lookup ud_send ud_recv rc_write rc_recv)

all: $(PROGRAMS)

$(OUT)/%: %.c $(wildcard *.h)
	@mkdir -p $(OUT)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $(LDLIBS)

clean:
	rm -f $(PROGRAMS)

.PHONY: all clean
