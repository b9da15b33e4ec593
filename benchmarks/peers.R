# The peers in R. Usage: Rscript peers.R PEER DATA.csv REPEATS
# Prints the CPU milliseconds of one unit of work (a resample, an imputation, a call).
args <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(survival))
data.table::setDTthreads(1)
d <- data.table::fread(args[2], data.table = FALSE)
repeats <- as.integer(args[3])
n <- nrow(d)
xs <- grep("^x", names(d), value = TRUE)
X <- as.matrix(d[xs])
horizon <- 1825
set.seed(1)

cpu <- function(work) sum(system.time(work)[1:2]) * 1000
each <- function(work) { work(); cpu(for (r in seq_len(repeats)) work()) / repeats }
per_resample <- function(work) {
  drawn <- replicate(repeats, sample(n, replace = TRUE))
  work(drawn[, 1])
  cpu(for (r in seq_len(repeats)) work(drawn[, r])) / repeats
}
c_index <- function(y, score) concordancefit(y, score, std.err = FALSE)$concordance
# A refit that gives everyone a score, judged in its resample and in all patients.
optimism <- function(y, refit) per_resample(function(i) {
  score <- drop(refit(i))
  c_index(y[i], score[i]) - c_index(y, score)
})
by_horizon <- function(status) {
  Surv(ifelse(status == 2, horizon, pmin(d$time, horizon)), status == 1 & d$time <= horizon)
}
tuned <- function(alpha) optimism(d$y, function(i) {
  folds <- sample(rep_len(1:10, n))[i]
  fit <- glmnet::cv.glmnet(X[i, ], d$y[i], family = "binomial", alpha = alpha, foldid = folds)
  predict(fit, X, s = "lambda.min")
})

tuned_once <- function(X, alpha) each(function() {
  glmnet::cv.glmnet(X, d$y, family = "binomial", alpha = alpha, nlambda = 20)
})

peers <- list(
  fastbw = function() {
    suppressMessages(library(rms))
    fit <- lrm(reformulate(xs, "y"), d, x = TRUE, y = TRUE)
    run <- function(B) capture.output(validate(fit, B = B, bw = TRUE, rule = "aic", type = "individual"))
    run(2)
    cpu(run(repeats)) / repeats
  },
  coxph = function() {
    y <- Surv(d$time, d$status)
    cox <- function(x, y, start) {
      coxph.fit(x, y, NULL, NULL, start, coxph.control(), NULL, "efron", NULL, resid = FALSE)$coefficients
    }
    whole <- cox(X, y, NULL)
    optimism(y, function(i) { lp <- X %*% cox(X[i, ], y[i], whole); cox(lp, y, 1); -lp })
  },
  agreg = function() {
    y <- Surv(d$entry, d$time, d$status)
    cpu(for (b in seq_len(repeats)) {
      i <- sample(nrow(d), replace = TRUE)
      agreg.fit(X[i, ], y[i], d$site[i], NULL, NULL, coxph.control(), d$weight[i], "efron", NULL, resid = FALSE)
    }) / repeats
  },
  mice = function() {
    for (name in c("x5", "x9", "x15")) d[[name]] <- factor(d[[name]])
    mice::mice(d[1:500, ], m = 1, maxit = 1, printFlag = FALSE)
    cpu(mice::mice(d, m = repeats, maxit = 10, printFlag = FALSE)) / repeats
  },
  mice_pmm = function() {
    mice::mice(d[1:500, 1:5], m = 1, maxit = 1, printFlag = FALSE)
    cpu(mice::mice(d, m = repeats, maxit = 10, method = "pmm", printFlag = FALSE)) / repeats
  },
  wide_lasso = function() tuned_once(X, 1),
  coded_ridge = function() {
    tuned_once(Matrix::sparse.model.matrix(reformulate(c(xs, "factor(diagnosis)")), d)[, -1], 0)
  },
  val_prob = function() {
    loadNamespace("rms"); loadNamespace("pROC")
    cpu({
      rms::val.prob(d$p, d$y, pl = FALSE)
      pROC::ci.auc(pROC::roc(d$y, d$p, direction = "<", quiet = TRUE), method = "delong")
      for (t in 1:99 / 100) { high <- d$p >= t; hits <- sum(d$y[high]); hits - (sum(high) - hits) * t / (1 - t) }
    })
  },
  score = function() {
    suppressMessages({library(riskRegression); library(prodlim)})
    each(function() {
      concordance(Surv(time, status) ~ p_new, d, reverse = TRUE)
      concordance(Surv(time, status) ~ p_new, d, reverse = TRUE, timewt = "n/G2", ymax = horizon)
      Score(list(d$p_new), Hist(time, status) ~ 1, d, times = horizon, null.model = FALSE, se.fit = TRUE)
    })
  },
  score_cox = function() {
    suppressMessages({library(riskRegression); library(prodlim)})
    each(function() Score(list(d$p), Hist(time, status) ~ x1 + x2 + x3, d, times = horizon, cens.model = "cox", null.model = FALSE))
  },
  nri = function() {  # vectorised by hand, for whole days
    cuts <- c(0.1, 0.2, 0.3)
    move <- sign(findInterval(d$p_new, cuts) - findInterval(d$p_old, cuts))
    gain <- d$p_new - d$p_old
    at_risk <- function(time) length(time) - c(0, cumsum(tabulate(time, horizon - 1)))
    risk <- function(time, status) 1 - prod(1 - tabulate(time[status == 1], horizon) / pmax(at_risk(time), 1))
    per_resample(function(i) {
      time <- d$time[i]; status <- d$status[i]; up <- move[i] > 0; down <- move[i] < 0
      all <- risk(time, status)
      net <- (risk(time[up], status[up]) - all) * mean(up) + (all - risk(time[down], status[down])) * mean(down)
      left <- at_risk(time) - tabulate(time[status == 1], horizon)
      uncensored <- c(1, cumprod(1 - tabulate(time[status == 0], horizon) / left))
      case <- status == 1 & time <= horizon
      c(net / (all * (1 - all)), weighted.mean(gain[i][case], 1 / uncensored[time[case]]) - mean(gain[i][time > horizon]))
    })
  },
  simulation = function() each(function() {
    added <- matrix(runif(n * 3) < plogis(-1.55 + log(4) * d$y), n, 3)
    lp <- glm.fit(cbind(1, X, added), d$y, family = binomial())$linear.predictors
    c(c_index(d$y, lp), mean(lp < qlogis(0.03)), mean(lp > qlogis(0.15)))
  }),
  lm = function() per_resample(function(i) {
    errors <- d$z - drop(cbind(1, X) %*% coef(lm(reformulate(xs, "z"), d[i, ])))
    mean(errors^2) / var(d$z) - mean(errors[i]^2) / var(d$z[i])
  }),
  survreg = function() optimism(by_horizon(d$event), function(i) {
    X %*% coef(survreg(reformulate(xs, "Surv(time, event)"), d[i, ]))[-1]
  }),
  crr = function() optimism(by_horizon(d$status), function(i) {
    -X %*% cmprsk::crr(d$time[i], d$status[i], X[i, ], variance = FALSE)$coef
  }),
  csc = function() {
    suppressMessages({library(riskRegression); library(prodlim)})
    optimism(by_horizon(d$status), function(i) {
      -predictRisk(CSC(reformulate(xs, "Hist(time, status)"), d[i, ]), d, times = horizon, cause = 1)
    })
  },
  logistf = function() optimism(d$y, function(i) {
    X %*% coef(logistf::logistf(reformulate(xs, "y"), d[i, ], pl = FALSE))[-1]
  }),
  lrm = function() per_resample(function(i) rms::lrm.fit(X[i, ], d$grade[i], compstats = FALSE)),
  multinom = function() per_resample(function(i) {
    nnet::multinom(reformulate(xs, "factor(grade)"), d[i, ], trace = FALSE)
  }),
  flexsurv = function() {
    d[xs] <- scale(d[xs])
    per_resample(function(i) {
      flexsurv::flexsurvspline(reformulate(xs, "Surv(time, status)"), data = d[i, ], k = 3, hessian = FALSE)
    })
  },
  glmer = function() {
    d[xs] <- scale(d[xs])
    quick <- lme4::glmerControl(calc.derivs = FALSE)
    per_resample(function(i) lme4::glmer(reformulate(c(xs, "(1 | centre)"), "y"), d[i, ], binomial, control = quick))
  },
  ridge = function() tuned(0),
  lasso = function() tuned(1),
  fp = function() {  # the closed test on four predictors, revisiting one only after another changed
    shaped <- c("x1", "x2", "x6", "x7")
    powers <- c(-2, -1, -0.5, 0, 0.5, 1, 2, 3)
    pairs <- unlist(lapply(1:8, function(a) lapply(a:8, function(b) powers[c(a, b)])), recursive = FALSE)
    columns <- function(x, p) {
      m <- sapply(p, function(q) if (q == 0) log(x) else x^q)
      if (anyDuplicated(p)) m[, 2] <- m[, 1] * log(x)
      m
    }
    design <- function(X, forms) {
      do.call(cbind, c(list(1, X[, setdiff(xs, shaped)]), Map(function(v, p) columns(X[, v], p), names(forms), forms)))
    }
    optimism(d$y, function(i) {
      fit <- function(M) suppressWarnings(glm.fit(M, d$y[i], family = binomial()))
      forms <- setNames(as.list(rep(1, 4)), shaped)
      due <- shaped
      for (v in rep(shaped, 5)) if (v %in% due) {
        others <- design(X[i, ], forms[shaped != v])
        deviance <- function(p) fit(cbind(others, columns(X[i, v], p)))$deviance
        first <- sapply(powers, deviance); second <- sapply(pairs, deviance)
        form <- if (first[6] - min(second) < qchisq(0.95, 3)) 1 else
          if (min(first) - min(second) < qchisq(0.95, 2)) powers[which.min(first)] else pairs[[which.min(second)]]
        due <- setdiff(if (identical(form, forms[[v]])) due else shaped, v)
        forms[[v]] <- form
      }
      design(X, forms) %*% fit(design(X[i, ], forms))$coefficients
    })
  }
)
cat(peers[[args[1]]](), "\n")
