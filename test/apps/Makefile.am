# SPDX-License-Identifier: BSD-3-Clause
# Programs that check their own results. They know nothing of the plugin.
AM_CFLAGS  = $(WARN_FLAGS)
AM_LDFLAGS = -no-install

check_PROGRAMS     = ucp_check
ucp_check_CPPFLAGS = -I$(srcdir) $(UCX_CPPFLAGS)
ucp_check_LDADD    = $(UCX_LDFLAGS) -lucp -lucs -lpthread
ucp_check_SOURCES  = \
	check.h \
	ucp/cases.h \
	ucp/faults.c \
	ucp/main.c \
	ucp/memory.c \
	ucp/messages.c \
	ucp/peer.c \
	ucp/peer.h

check_PROGRAMS    += ucp_paths
ucp_paths_CPPFLAGS = -I$(top_srcdir)/contrib/nicsim $(UCX_CPPFLAGS) $(VERBS_CPPFLAGS)
ucp_paths_LDADD    = $(UCX_LDFLAGS) -lucp -lucs -ldl
ucp_paths_SOURCES  = check.h ucp_paths.c

check_PROGRAMS    += uct_steps
uct_steps_CPPFLAGS = $(ucp_paths_CPPFLAGS)
uct_steps_CFLAGS   = $(AM_CFLAGS) -Wno-unused-parameter
uct_steps_LDADD    = $(UCX_LDFLAGS) -luct -lucs -ldl
uct_steps_SOURCES  = check.h uct_steps.c

if HAVE_MPI
check_PROGRAMS    += mpi_check mpi_passive
mpi_check_CPPFLAGS = $(MPI_CPPFLAGS)
mpi_check_LDADD    = $(MPI_LIBS)
mpi_check_SOURCES  = check.h mpi_check.c

check_PROGRAMS   += mpi_flap
mpi_flap_CPPFLAGS = $(MPI_CPPFLAGS)
mpi_flap_LDADD    = $(MPI_LIBS)
mpi_flap_SOURCES  = check.h mpi_flap.c

mpi_passive_CPPFLAGS = $(MPI_CPPFLAGS)
mpi_passive_LDADD    = $(MPI_LIBS)
mpi_passive_SOURCES  = check.h mpi_passive.c
endif

if HAVE_MPICH
check_PROGRAMS      += mpich_check
mpich_check_CPPFLAGS = $(MPICH_CPPFLAGS)
mpich_check_LDADD    = $(MPICH_LIBS)
mpich_check_SOURCES  = check.h mpi_check.c
endif

if HAVE_SHMEM
check_PROGRAMS      += shmem_check
shmem_check_CPPFLAGS = $(SHMEM_CPPFLAGS)
shmem_check_LDADD    = $(SHMEM_LIBS)
shmem_check_SOURCES  = check.h shmem_check.c
endif
