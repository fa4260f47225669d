package mono

import "container/heap"

// An Agenda holds work for later, and runs it only when it is told the time. A task
// is never cancelled: it checks for itself whether it is still needed.
type Agenda struct{ tasks taskHeap }

// At adds a task.
func (a *Agenda) At(due Time, do func()) { heap.Push(&a.tasks, task{due, do}) }

// Next returns when the first task is due.
func (a *Agenda) Next() Time {
	if len(a.tasks) == 0 {
		return Never
	}
	return a.tasks[0].due
}

// RunNext runs the first task, if it is due.
func (a *Agenda) RunNext(now Time) {
	if a.Next() > now {
		return
	}
	first := heap.Pop(&a.tasks).(task)
	first.do()
}

type task struct {
	due Time
	do  func()
}

// A taskHeap implements heap.Interface, with the earliest task first.
type taskHeap []task

func (h taskHeap) Len() int           { return len(h) }
func (h taskHeap) Less(i, j int) bool { return h[i].due < h[j].due }
func (h taskHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *taskHeap) Push(next any)     { *h = append(*h, next.(task)) }

func (h *taskHeap) Pop() any {
	tasks := *h
	last := len(tasks) - 1
	popped := tasks[last]
	tasks[last] = task{} // The collector may now free the task's closure.
	*h = tasks[:last]
	return popped
}
