project:
  type: website
  output-dir: _docs
  render: [nbs/index.ipynb, "nbs/**/*.ipynb", "!nbs/plumbing/"]  # the first is the home page
  post-render: [site/plumbing.py, site/search.py]
  resources: [site/katex, site/playground/dist, site/figures.js]
ipynb-filters: [site/nbfilter.py]

format:
  html:
    toc: true
    grid: {body-width: 900px, sidebar-width: 240px, margin-width: 200px}
    css: site/style.css
    code-overflow: scroll
    html-math-method: {method: katex, url: /site/katex/}

website:
  title: CLEAR
  page-navigation: true
  favicon: site/favicon.png
  sidebar:
    collapse-level: 1
    contents:  # named one by one, since a pattern would nest the pages under their folders
      - {text: Home, href: nbs/index.ipynb}
      - {text: Playground, href: nbs/playground.ipynb}
      - {href: nbs/course/00_first_look.ipynb, icon: star-fill}
      - {href: nbs/course/01_rendering.ipynb, icon: star-fill}
      - {href: nbs/course/02_datasets.ipynb, icon: star-fill}
      - section: "3. The ExoPOMDP"
        contents:
          - {href: nbs/course/03a_information.ipynb, icon: star-fill}
          - {href: nbs/course/03b_exopomdp.ipynb, icon: star-fill}
          - {href: nbs/course/03c_superfluous.ipynb, icon: star-fill}
      - section: "4. The ELBO"
        contents:
          - {href: nbs/course/04a_bounds.ipynb, icon: star-fill}
          - nbs/course/04b_layers.ipynb
          - nbs/course/04c_rssm.ipynb
          - nbs/course/04d_learner.ipynb
          - nbs/course/04e_methods.ipynb
          - nbs/course/04f_single_latent.ipynb
          - nbs/course/04g_two_latents.ipynb
      - section: "5. The regulariser"
        contents:
          - {href: nbs/course/05a_bounds.ipynb, icon: star-fill}
          - nbs/course/05b_clear.ipynb
          - nbs/course/05c_optima.ipynb
          - {href: nbs/course/05d_one_page.ipynb, icon: star-fill}
      - section: "6. Training, and GPUs"
        contents:
          - nbs/course/06a_update.ipynb
          - nbs/course/06b_pipeline.ipynb
          - nbs/course/06c_speed.ipynb
      - section: "7. Offline RL"
        contents:
          - {href: nbs/course/07a_primer.ipynb, icon: star-fill}
          - nbs/course/07b_critics.ipynb
          - nbs/course/07c_transitions.ipynb
          - nbs/course/07d_td3bc.ipynb
          - nbs/course/07e_controls.ipynb
          - nbs/course/07f_rollouts.ipynb
      - section: "8. What did it learn?"
        contents:
          - {href: nbs/course/08a_probes.ipynb, icon: star-fill}
          - {href: nbs/course/08b_what_it_learned.ipynb, icon: star-fill}
      - section: "9. The ablation"
        contents:
          - {href: nbs/course/09a_ablation.ipynb, icon: star-fill}
          - nbs/course/09b_labs.ipynb
      - text: "---"
      - section: "10. Beyond the paper"
        contents:
          - nbs/beyond/10a_comparison.ipynb
          - nbs/beyond/10b_lens.ipynb
          - nbs/beyond/10c_clear_lens.ipynb
          - nbs/beyond/10d_lens_results.ipynb
      - section: "11. Disentangling"
        contents:
          - nbs/diswm/11a_video_model.ipynb
          - nbs/diswm/11b_disentanglement.ipynb
      - {text: "12. Latent distillation", href: nbs/diswm/12_distillation.ipynb}
      - section: "13. Learning in imagination"
        contents:
          - nbs/diswm/13a_imagination.ipynb
          - nbs/diswm/13b_agent.ipynb
          - nbs/diswm/13c_dreamer.ipynb
          - nbs/diswm/13d_online.ipynb
          - nbs/diswm/13e_true_state.ipynb
      - {text: "14. Transfer results", href: nbs/diswm/14_results.ipynb}
      - text: "---"
      - section: Baselines
        contents:
          - nbs/baselines/00_overview.ipynb
          - nbs/baselines/00b_rewards.ipynb
          - nbs/baselines/01_slac.ipynb
          - nbs/baselines/02_tia.ipynb
          - nbs/baselines/03_denoised_mdp.ipynb
          - nbs/baselines/04_iso_dream.ipynb
          - nbs/baselines/05_repo.ipynb
          - nbs/baselines/06_infopower.ipynb
          - nbs/baselines/07_stacks.ipynb
          - nbs/baselines/08_bc.ipynb
          - nbs/baselines/09_drqv2.ipynb
          - nbs/baselines/10_invdyn.ipynb
          - nbs/baselines/11_acro.ipynb
          - nbs/baselines/12_infogating.ipynb
          - nbs/baselines/13_dinov2.ipynb
      - section: More offline learners
        contents:
          - nbs/baselines/16_cloning.ipynb
          - nbs/baselines/17_iql.ipynb
          - nbs/baselines/18_rebrac.ipynb
          - nbs/baselines/19_learners.ipynb
      - section: Online baselines
        contents:
          - nbs/baselines/14_finetuning.ipynb
          - nbs/baselines/15_curl_ted.ipynb
          - nbs/baselines/20_two_hot.ipynb
          - nbs/baselines/21_dreamerv3.ipynb
          - nbs/baselines/21b_planner.ipynb
          - nbs/baselines/22_td_mpc2.ipynb
          - nbs/baselines/22b_td_mpc2_state.ipynb
          - nbs/baselines/23_contextwm.ipynb
      - section: How-to
        contents:
          - nbs/howto/own_data.ipynb
          - nbs/howto/own_environment.ipynb
          - nbs/howto/own_robot.ipynb
          - nbs/howto/own_videos.ipynb
          - nbs/howto/own_method.ipynb
          - nbs/howto/extending.ipynb
          - nbs/howto/other_tools.ipynb
          - nbs/howto/cluster.ipynb
          - nbs/howto/troubleshooting.ipynb
      - section: Appendix
        contents:
          - nbs/appendix/distractions.ipynb
          - nbs/appendix/clips.ipynb
          - nbs/appendix/images.ipynb
          - nbs/appendix/graph.ipynb
          - nbs/appendix/statistics.ipynb
          - nbs/appendix/clear_plus.ipynb
          - nbs/appendix/sac.ipynb
          - nbs/appendix/behaviour_training.ipynb
          - nbs/appendix/by_hand.ipynb
          - nbs/appendix/blobs.ipynb
          - nbs/appendix/muon.ipynb
          - nbs/appendix/control.ipynb
      - section: Reference
        contents:
          - nbs/reference/results.ipynb
          - nbs/reference/gallery.ipynb
          - nbs/reference/performance.ipynb
          - nbs/reference/cli.ipynb
          - nbs/reference/api.ipynb
          - nbs/reference/names.ipynb
          - nbs/reference/studies.ipynb
          - nbs/reference/formats.ipynb
          - nbs/reference/glossary.ipynb
          - nbs/reference/notation.ipynb
          - nbs/reference/equations.ipynb
          - nbs/reference/differences.ipynb
          - nbs/reference/paper_slips.ipynb
          - nbs/reference/developing.ipynb
          - nbs/reference/credits.ipynb
