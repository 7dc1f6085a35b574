# Every method, beside the paper's Tables 2 and 6. Give it --sources '[CiteSeer,Photo]'.
methods:
  - default
  - untrained
  - local
  - centralized
  - one-cluster
  - client-id
  - paper
  - fedncn
  - kfed
  - fedavg
  - fedprox
  - fedper
  - scaffold
  - moon
  - feddc
  - fedavg-gcn
  - fedsage
  - fedpub
  - fedtad
  - fedgta
  - fediih
  - fgssl
  - fggp
  - fedspa
  - s2fgl
  - fedpam
  - fedaux
  - hyperion
  - ofag
seeds: 3
# One run of the printed method takes as long as dozens of the others.
max_seeds: {paper: 1}
published:
  credit: >-
    Published scores are from Zhu et al., Towards Adaptive Federated Graph Clustering, Tables 2
    and 6: 10 Louvain clients, mean of 10 runs.
  scores:
    CiteSeer:
      paper: [65.09, 24.34, 19.27, 37.85]
      fedncn: [57.83, 16.91, 14.89, 26.35]
      fedavg: [55.23, 4.11, 0.39, 16.26]
      fedprox: [44.47, 7.93, 3.23, 23.34]
      fedper: [48.14, 7.64, 4.60, 22.48]
      scaffold: [46.82, 8.15, 3.32, 24.02]
      moon: [47.25, 7.86, 4.73, 23.13]
      feddc: [45.13, 4.23, 0.40, 16.71]
      fedsage: [16.94, 5.53, 0.00, 11.28]
      fedpub: [8.86, 0.00, 0.00, 2.97]
      fedtad: [18.82, 4.03, 1.56, 9.84]
      fedgta: [27.16, 8.42, 4.90, 20.21]
      fediih: [18.08, 0.67, 0.41, 5.00]
      fgssl: [10.29, 2.18, 1.74, 7.77]
      fggp: [10.46, 2.06, 2.29, 7.62]
      fedspa: [19.55, 5.49, 3.99, 13.71]
      s2fgl: [11.26, 2.11, 2.32, 8.21]
    Photo:
      paper: [77.11, 32.27, 33.72, 30.24]
      fedncn: [72.15, 28.43, 29.87, 26.73]
      fedavg: [62.73, 3.04, 1.57, 14.75]
      fedprox: [49.12, 5.19, 4.12, 16.55]
      fedper: [56.32, 5.19, 4.60, 17.40]
      scaffold: [50.48, 5.34, 4.24, 17.02]
      moon: [57.91, 5.34, 4.73, 17.91]
      feddc: [64.51, 3.12, 1.62, 15.17]
      fedsage: [34.35, 11.22, 9.15, 18.82]
      fedpub: [8.24, 0.00, 0.00, 1.85]
      fedtad: [13.41, 5.59, 5.56, 4.14]
      fedgta: [33.46, 12.15, 9.80, 10.97]
      fediih: [11.52, 0.00, 0.00, 2.65]
      fgssl: [20.30, 3.17, 3.49, 14.26]
      fggp: [16.25, 3.78, 3.35, 11.47]
      fedspa: [18.53, 3.31, 3.53, 11.68]
      s2fgl: [10.25, 1.61, 1.68, 6.39]
