# Writes data/invented_*: seeded stand-ins, with the same columns, for the data that may not be shipped.
source("common.R")
set.seed(1)
flag <- function(p, n = length(p)) rbinom(n, 1, p)
pick <- function(levels, p, n) factor(sample(levels, n, TRUE, p))

# Death after infarction in 16 regions, which differ in their intercept, their slope and their patients' age.
regl <- rep(1:16, c(1200, sample(250:500, 15))); n <- length(regl)
d <- data.frame(regl, age = round(rnorm(n, rnorm(16, 61, 2)[regl], 11)), sex = pick(c("female", "male"), c(.3, .7), n),
  Killip = pick(c("I", "II", "III", "IV"), c(.74, .17, .05, .04), n), miloc = pick(c("Anterior", "Inferior", "Other"), c(.4, .5, .1), n),
  pmi = pick(c("no", "yes"), c(.8, .2), n), sysbp = round(rnorm(n, 130, 22)), pulse = round(rnorm(n, 76, 14)), dia = flag(.15, n), ttr = flag(.6, n), htn = flag(.4, n))
d <- within(d, { height <- round(rnorm(n, 162 + 13 * (sex == "male"), 7)); weight <- round(rnorm(n, .8 * height - 58, 12)); ste <- rpois(n, 3 + 2 * (miloc == "Anterior"))
  hyp <- as.integer(sysbp < 100); hrt <- as.integer(pulse > 80); sho <- as.integer(Killip %in% c("III", "IV")); ant <- as.integer(miloc == "Anterior") })
lp <- with(d, .06 * (age - 61) + .55 * (as.integer(Killip) - 1) - .018 * (sysbp - 130) + .016 * (pulse - 76) + .45 * ant + .5 * (pmi == "yes") + .3 * ttr - .012 * (weight - 79))
d$day30 <- flag(plogis(rnorm(16, -3.2, .3)[regl] + rnorm(16, 1, .2)[regl] * lp))
risk <- function(f) signif(as.numeric(predict(logit(form(f, d), d[regl == 1, ]), d, type = "response")), 6)
d$p_old <- risk("day30 ~ age + sex"); d$p_new <- risk("day30 ~ age + sex + Killip + sysbp + pulse + miloc + pmi")
put(d, "data/invented_gusto.csv.gz")

# A trial in 30 schools of unequal size.
school <- rep(1:30, sample(10:70, 30)); n <- length(school)
d <- data.frame(school, treated = school %% 2, girl = flag(runif(30, .2, .8)[school]), lagscore10 = round(rnorm(n, rnorm(30, 5, .8)[school], 2), 1))
d$passed <- with(d, flag(plogis(-3 + .5 * treated + .4 * girl + .35 * lagscore10 + rnorm(30, 0, .7)[school])))
put(d, "data/invented_awards.csv.gz")

# Two ordered grades with unequal margins; six raters of five classes; four measurements that drift upwards.
sight <- rnorm(600); grade <- function(shift) findInterval(sight + rnorm(600, shift, .5), c(-.7, .2, 1.1)) + 1
put(data.frame(right = grade(0), left = grade(.2)), "data/invented_vision.csv.gz")
truth <- sample(5, 40, TRUE, c(.1, .15, .2, .3, .25))
put(setNames(as.data.frame(replicate(6, ifelse(runif(40) < .6, truth, sample(5, 40, TRUE)))), paste0("rater", 1:6)), "data/invented_diagnoses.csv.gz")
size <- rnorm(30, 22, 2)
put(setNames(as.data.frame(sapply(0:3, function(visit) round(size + 1.2 * visit + rnorm(30, 0, 1.4), 1))), paste0("age", c(8, 10, 12, 14))), "data/invented_orthodont.csv.gz")
