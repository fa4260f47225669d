// Package slurm runs the scripts of deploy/slurm under Debian's Slurm in the rig,
// on ports whose cables are pulled. The cases that need no kernel are in test/slurm.
package slurm
