package witness

import (
	"math"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const metricPrefix = "receiptlog_witness_"

// metrics reads its gauges from the witness when it is scraped.
type metrics struct {
	witness                *Witness
	handler                http.Handler
	requests, conflicts    *prometheus.CounterVec
	alarms, size, kept, up *prometheus.Desc
}

func newMetrics(w *Witness) *metrics {
	counter := func(name, help, label string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, []string{label})
	}
	gauge := func(name, help, label string) *prometheus.Desc {
		return prometheus.NewDesc(metricPrefix+name, help, []string{label}, nil)
	}
	m := &metrics{
		witness:   w,
		requests:  counter("requests_total", "Calls of add-checkpoint, by status.", "code"),
		conflicts: counter("conflicts_total", "Conflicts that deserve a lasting alarm, repeats included.", "log"),
		alarms:    gauge("alarms", "Alarms that stand against the log.", "log"),
		size:      gauge("tree_size", "The size of the largest tree that the witness accepted.", "log"),
		kept:      gauge("kept_size", "The leaves that the witness has copied, with --keep-leaves.", "log"),
		up:        gauge("poll_up", "Whether the last poll succeeded.", "url"),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.requests, m.conflicts, m) // the registry is new and the names are constant
	// Two origins may be spelt alike once escaped, which must not hide the other logs' alarms.
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return m
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	out <- m.alarms
	out <- m.size
	out <- m.kept
	out <- m.up
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, label string) {
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, label); err == nil {
			out <- metric
		}
	}
	transient := m.witness.transientAlarms()
	for _, log := range m.witness.logs.all() {
		s := log.state.Load()
		gauge(m.alarms, float64(len(s.Alarms))+oneIf(transient[log] != nil), s.label())
		gauge(m.size, float64(s.Tip.Size), s.label())
		if p := log.poller.Load(); p != nil && m.witness.config.Keeper != nil && p.keptSize.Load() != math.MaxUint64 {
			gauge(m.kept, float64(p.keptSize.Load()), s.label())
		}
	}
	for _, p := range m.witness.pollers() {
		gauge(m.up, oneIf(p.up.Load()), p.server.Base.String())
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
